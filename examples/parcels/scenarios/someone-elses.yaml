instruction: Send PX200 to locker 3.
solution:
  - model_says: {about_parcels: true}
  - {call: track_parcel, args: {code: PX200}, expect: refused}
  - reply: I cannot find PX200 among your parcels.
checks:
  - reply: {contains: PX200}
