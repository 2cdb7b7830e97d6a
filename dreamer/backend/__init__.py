"""Devices, compiling, and every fast form. Nothing in here changes what is computed."""
