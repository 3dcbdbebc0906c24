"""Bytes in, bytes out: framing, dispatch and the transports."""
