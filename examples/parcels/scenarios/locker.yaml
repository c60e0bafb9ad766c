instruction:
  - Where is PX100?
  - I will be out all week. Can it go to a locker?
solution:
  - model_says: {about_parcels: true}
  - {call: track_parcel, args: {code: PX100}, save: parcel}
  - reply: It is at our depot in ${parcel.town}.
  - model_says: {about_parcels: true}
  - model_call: transfer_to_deliveries
  - {call: send_to_locker, args: {code: PX100, locker_id: "${parcel.lockers.0.id}"}}
  - reply: It will be in the locker at ${parcel.lockers.0.place}.
checks:
  - {not_called: send_to_locker, turn: 1}
  - reply: {contains: market}
