"""WebRTC for a server: ICE-lite on one UDP port, DTLS, SRTP with Opus, and one data channel."""
