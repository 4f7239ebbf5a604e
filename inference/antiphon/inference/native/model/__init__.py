"""The network and its batching: audio and tokens in, audio and tokens out."""
