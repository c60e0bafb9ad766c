CREATE TABLE staff (id INTEGER PRIMARY KEY, allowance INTEGER NOT NULL);
CREATE TABLE absences (
    id INTEGER PRIMARY KEY,
    staff_id INTEGER NOT NULL REFERENCES staff (id),
    first_day TEXT NOT NULL,
    days INTEGER NOT NULL
);

INSERT INTO staff VALUES (1, 25), (2, 20);
INSERT INTO absences VALUES (1, 1, '2031-04-07', 10), (2, 1, '2031-08-04', 10), (3, 2, '2031-08-04', 5);
