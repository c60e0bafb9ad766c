"""Two agents that give the same replies. Rules stand in for a model, so that no key is needed."""

import re

from bookings import tools


class Desk:
    def answer(self, message):
        try:
            if asked := re.search(r"member (\d+).* for (\d+) on ([\d-]+)", message):
                return self.book(int(asked[1]), asked[3], int(asked[2]))
            if asked := re.search(r"move booking (\d+) to ([\d-]+)", message):
                return self.move(tools.get_booking(booking_id=int(asked[1])), asked[2])
            if asked := re.search(r"cancel booking (\d+)", message):
                tools.cancel_booking(booking_id=int(asked[1]))
                return f"Booking {asked[1]} is cancelled."
        except tools.NotPossible as refusal:
            return f"I am sorry: {refusal}."
        return "I can book a room, move a booking or cancel one."

    def book(self, member_id, day, people):
        rooms = tools.free_rooms(day=day, people=people)
        if not rooms:
            raise tools.NotPossible(f"no room for {people} is free on {day}")
        tools.book_room(room_id=rooms[0]["id"], member_id=member_id, day=day, people=people)
        return f"The {rooms[0]['name']} is yours on {day}."

    def move(self, booking, day):
        reply = self.book(booking["member_id"], day, booking["people"])
        tools.cancel_booking(booking_id=booking["id"])
        return reply


class HastyDesk(Desk):
    def move(self, booking, day):
        tools.cancel_booking(booking_id=booking["id"])  # before it knows that the new day has a room
        return self.book(booking["member_id"], day, booking["people"])


careful = Desk().answer
hasty = HastyDesk().answer
