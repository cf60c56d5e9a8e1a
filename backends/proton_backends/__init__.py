"""Private to proton-py: one adapter for each kind of device, over the native collector."""
