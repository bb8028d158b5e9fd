"""What each instruction means, by family, after AMD's ISA manuals."""
