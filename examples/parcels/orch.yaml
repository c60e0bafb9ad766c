version: 1

runtime:
  install: requirements.txt

model: {mode: scripted}

vars: {customer_id: 7}

worlds:
  db:
    kind: sqlite
    build:
      - file: schema.sql
    env: {PARCELS_DB: "${path}"}

tools:
  track_parcel: {entry: "tools:track_parcel", example: {code: PX100}, writes: false}
  send_to_locker: {entry: "tools:send_to_locker", example: {code: PX100, locker_id: 2}, writes: true}

agents:
  front_desk: desk:front_desk
