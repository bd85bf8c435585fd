"""The hint generator H, which writes hints for a frame."""
