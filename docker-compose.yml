# `make .env` writes the three secrets that this file needs. There are no defaults.
name: crowdrec

x-crowdrec: &crowdrec
  build: .
  init: true
  environment:
    CROWDREC_API_KEY: ${CROWDREC_API_KEY:?run `make .env` or set it}
    CROWDREC_DATABASE_URL: postgresql://crowdrec@postgres/crowdrec
    PGPASSWORD: ${POSTGRES_PASSWORD:?run `make .env` or set it}
    CROWDREC_REDIS_URL: redis://:${REDIS_PASSWORD:?run `make .env` or set it to letters and digits}@redis/0
  volumes:
    - data:/data
    - kernels:/var/cache/crowdrec

x-after-migration: &after-migration
  migrate:
    condition: service_completed_successfully
  redis:
    condition: service_started

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: crowdrec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run `make .env` or set it}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets itself up, the server answers on its socket alone.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "crowdrec"]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only copies of what is in SQL, so it saves nothing.
    command: ["redis-server", "--save", "", "--requirepass", "${REDIS_PASSWORD:?run `make .env` or set it}"]

  migrate:
    <<: *crowdrec
    command: ["migrate"]
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  # A service for each replica: Docker does not promise to share a range of ports among replicas.
  api: &api
    <<: *crowdrec
    command: ["api", "--host", "0.0.0.0"]
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    depends_on: *after-migration

  api-2:
    <<: *api
    ports:
      - "127.0.0.1:8001:8000"
    networks:
      default:
        aliases: [api] # other containers find both replicas under this name

  worker:
    <<: *crowdrec
    command: ["worker"]
    restart: unless-stopped
    healthcheck:
      disable: true
    depends_on: *after-migration

volumes:
  postgres:
  data:
  kernels:
