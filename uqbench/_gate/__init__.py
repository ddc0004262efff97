"""The regression gate. It reads result files only, and never imports torch."""
