CREATE TABLE classes (id INTEGER PRIMARY KEY, title TEXT NOT NULL, places INTEGER NOT NULL);
CREATE TABLE bookings (
    id INTEGER PRIMARY KEY,
    class_id INTEGER NOT NULL REFERENCES classes (id),
    name TEXT NOT NULL
);

INSERT INTO classes VALUES (1, 'Pottery', 8), (2, 'Welding', 1);
INSERT INTO bookings VALUES (1, 2, 'Ines');
