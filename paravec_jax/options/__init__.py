"""Each option, declared once, the presets, and the rules that resolve them to settings."""
