"""How the emulator refuses."""

from sparsewave.bundle.errors import SparseWaveError


class EmulationError(SparseWaveError):
    """A kernel did what no correct kernel does, or uses what the emulator does not know."""
