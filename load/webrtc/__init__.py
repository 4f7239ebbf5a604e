"""The WebRTC benchmark: Antiphon beside a stock aiortc server."""
