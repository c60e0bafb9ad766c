CREATE TABLE lockers (id INTEGER PRIMARY KEY, town TEXT NOT NULL, place TEXT NOT NULL, max_grams INTEGER NOT NULL);
CREATE TABLE parcels (
    code TEXT PRIMARY KEY,
    customer_id INTEGER NOT NULL,
    town TEXT NOT NULL,
    grams INTEGER NOT NULL,
    status TEXT NOT NULL,
    locker_id INTEGER REFERENCES lockers (id)
);

INSERT INTO lockers VALUES (1, 'York', 'the station', 2000), (2, 'York', 'the market', 10000), (3, 'Hull', 'the marina', 10000);
INSERT INTO parcels VALUES
    ('PX100', 7, 'York', 4500, 'at_depot', NULL),
    ('PX101', 7, 'York', 300, 'on_van', NULL),
    ('PX200', 8, 'Hull', 900, 'at_depot', NULL);
