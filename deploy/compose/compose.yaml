# One machine: Antiphon, PostgreSQL, and Caddy for TLS. See docs/deploy.md.
name: antiphon

services:
  antiphon:
    image: antiphon:0.1.0
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: cpu
    command:
      - serve
      - --host=0.0.0.0
      - --udp-port=3478
      - --advertise=${PUBLIC_IP:?Set PUBLIC_IP in .env to the address at which clients reach this machine}
    environment:
      ANTIPHON_CONFIG: /etc/antiphon/antiphon.toml
      ANTIPHON_TLS: proxy
      ANTIPHON_DATABASE_URL: postgresql://antiphon@postgres/antiphon
      # Not in the URL, where some characters would need escaping.
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    env_file:
      - path: secrets.env
        required: false
    ports:
      # One for each media process, up to four.
      - 3478-3481:3478-3481/udp
    volumes:
      - data:/data
      - cache:/cache
      - ./antiphon.toml:/etc/antiphon/antiphon.toml:ro
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:8000/health/live", timeout=4)
      start_period: 1m
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: antiphon
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, which stays closed while a new database is being set up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=antiphon]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  caddy:
    image: caddy:2
    environment:
      DOMAIN: ${DOMAIN:?Set DOMAIN in .env to a name that points at this machine}
      UPSTREAM: antiphon:8000
    ports:
      - 80:80
      - 443:443
      - 443:443/udp
    volumes:
      - ../Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    restart: unless-stopped

volumes:
  data:
  cache:
  database:
  certificates:
