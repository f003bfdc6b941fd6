"""The analysis of a Tutti checkout and of its builds."""
