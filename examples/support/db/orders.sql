INSERT INTO orders VALUES
    (501, 1, 'delivered', '4 Mill Lane, Northtown', date('now', '-3 days')),
    (502, 1, 'placed', '4 Mill Lane, Northtown', NULL),
    (503, 2, 'shipped', '17 Quay Street, Southport', NULL),
    (504, 2, 'delivered', '17 Quay Street, Southport', date('now', '-10 days')),
    (505, 3, 'placed', '2 Orchard Row, Eastfield', NULL);

INSERT INTO order_lines VALUES
    (501, 'KET-1', 1, 6400),
    (501, 'MUG-4', 1, 1200),
    (502, 'FIL-9', 4, 1800),
    (503, 'GRI-2', 1, 8900),
    (504, 'GRI-2', 1, 8900),
    (504, 'MUG-4', 1, 900),
    (505, 'KET-1', 1, 6400),
    (505, 'MUG-4', 2, 2400);
