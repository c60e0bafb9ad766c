INSERT INTO rooms (id, name, seats) VALUES (1, 'Atrium', 20), (2, 'Library', 8), (3, 'Nook', 3);
INSERT INTO members (id, name) VALUES (1, 'Imani'), (2, 'Tomas');
INSERT INTO bookings (id, room_id, member_id, day, people) VALUES
    (1, 2, 1, '2031-03-03', 6),
    (2, 3, 2, '2031-03-03', 2),
    (3, 1, 2, '2031-03-04', 15);
