"""The steps of Tutti's CPU ladder that bind, with every write read back."""
