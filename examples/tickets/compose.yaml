services:
  api:
    build:
      context: service
      args:
        PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.12-slim}
    ports: ["127.0.0.1:8000:8000"]
    environment:
      DATABASE_URL: postgresql://tickets:tickets@db:5432/tickets
    depends_on:
      db: {condition: service_healthy}

  db:
    image: postgres:17
    environment: {POSTGRES_USER: tickets, POSTGRES_PASSWORD: tickets}
    volumes: ["./db:/docker-entrypoint-initdb.d:ro"]
    healthcheck: {test: pg_isready -h 127.0.0.1 -U tickets, interval: 2s, retries: 30}
