# With an NVIDIA GPU: docker compose -f compose.yaml -f compose.gpu.yaml up --detach
services:
  antiphon:
    image: antiphon:0.1.0-cuda
    build:
      target: cuda
    environment:
      ANTIPHON_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
