"""What the front desk of a shared office can do. A room is booked by the day."""

from datetime import date

from sqlalchemy import select

from bookings.db import Booking, Member, Room, transaction


class NotPossible(Exception):
    pass


def _day(text):
    try:
        return date.fromisoformat(text)
    except (TypeError, ValueError):
        raise NotPossible(f"{text} is not a day such as 2031-03-03") from None


def _whole(number):
    if not isinstance(number, int) or number < 1:
        raise NotPossible(f"{number} is not a whole number above zero")
    return number


def _find(session, model, key):
    row = session.get(model, _whole(key))
    if row is None:
        raise NotPossible(f"there is no {model.__name__.lower()} {key}")
    return row


def _free(session, day, people):
    taken = select(Booking.room_id).where(Booking.day == _day(day), Booking.status == "held")
    rooms = select(Room).where(Room.seats >= _whole(people), Room.id.not_in(taken)).order_by(Room.seats)
    return session.scalars(rooms).all()


def free_rooms(day: str, people: int):
    """The rooms that are free on a day and have enough seats, smallest first."""
    with transaction() as session:
        return [{"id": room.id, "name": room.name, "seats": room.seats} for room in _free(session, day, people)]


def get_booking(booking_id: int):
    with transaction() as session:
        booking = _find(session, Booking, booking_id)
        fields = {name: getattr(booking, name) for name in ("id", "room_id", "member_id", "people", "status")}
        return {**fields, "day": booking.day.isoformat()}


def book_room(room_id: int, member_id: int, day: str, people: int):
    with transaction() as session:
        room, member = _find(session, Room, room_id), _find(session, Member, member_id)
        if room not in _free(session, day, people):
            raise NotPossible(f"the {room.name} is not free for {people} on {day}")
        booking = Booking(room_id=room.id, member_id=member.id, day=_day(day), people=people)
        session.add(booking)
        session.flush()
        return {"booking_id": booking.id}


def cancel_booking(booking_id: int):
    with transaction() as session:
        booking = _find(session, Booking, booking_id)
        if booking.status == "cancelled":
            raise NotPossible(f"booking {booking_id} is already cancelled")
        booking.status = "cancelled"
        return {"booking_id": booking.id, "status": booking.status}
