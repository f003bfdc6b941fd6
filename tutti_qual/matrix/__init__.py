"""Every drive with every GPU, alone and all at once, and what holds them back."""
