version: 1

runtime:
  install: requirements.txt

model: {mode: scripted}

worlds:
  db:
    kind: sqlite
    build:
      - file: schema.sql
    env: {LEAVE_DB: "${path}"}

tools:
  get_leave: {entry: "tools:get_leave", example: {staff_id: 1}, writes: false}
  book_leave: {entry: "tools:book_leave", example: {staff_id: 2, first_day: 2031-06-02, days: 2}, writes: true}
  cancel_leave: {entry: "tools:cancel_leave", example: {staff_id: 2, absence_id: 3}, writes: true}

agents:
  assistant: {from: "assistant:build"}
  miswired: {from: "assistant:miswired"}
