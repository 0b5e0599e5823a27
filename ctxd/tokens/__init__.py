"""Tokenizers, request framing, images and calibration. No I/O."""
