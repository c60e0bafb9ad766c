instruction: Please leave PX101 in the locker at the station.
solution:
  - model_says: {about_parcels: true}
  - model_call: transfer_to_deliveries
  - {call: track_parcel, args: {code: PX101}}
  - reply: PX101 is already on the van, so it will come to your door.
checks:
  - reply: {contains: van}
