"""The steps of Tutti's ladder that never bind."""
