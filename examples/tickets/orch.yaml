version: 1

worlds:
  db:
    kind: postgres
    build:
      - file: db/tickets.sql
  api:
    kind: http_tool
    compose: api
    uses: [db]
    health: /health
    env: {TICKETS_URL: "${url}"}

tools:
  get_ticket: {world: api, http: "GET /tickets/{ticket_id}", example: {ticket_id: 1}, writes: false}
  close_ticket:
    world: api
    http: POST /tickets/{ticket_id}/close
    example: {ticket_id: 1, resolution: fixed}
    writes: true

agents:
  careful: agent:careful
  hasty: agent:hasty
