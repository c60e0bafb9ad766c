version: 1

runtime:
  install: requirements.txt

worlds:
  db:
    kind: postgres
    build:
      - run: alembic upgrade head
      - file: seed/rows.sql
    env: {DATABASE_URL: "${url}"}

tools:
  free_rooms: {entry: "bookings.tools:free_rooms", example: {day: 2031-03-05, people: 2}, writes: false}
  get_booking: {entry: "bookings.tools:get_booking", writes: false}
  book_room:
    entry: bookings.tools:book_room
    example: {room_id: 3, member_id: 1, day: 2031-03-05, people: 2}
    writes: true
  cancel_booking: {entry: "bookings.tools:cancel_booking", writes: true}

agents:
  careful: bookings.agent:careful
  hasty: bookings.agent:hasty
