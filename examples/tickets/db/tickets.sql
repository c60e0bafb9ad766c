CREATE TABLE tickets (
    id serial PRIMARY KEY,
    title text NOT NULL,
    opened date NOT NULL,
    resolution text CHECK (resolution IN ('fixed', 'duplicate'))
);

INSERT INTO tickets (title, opened, resolution) VALUES
    ('The export button does nothing', '2031-02-03', NULL),
    ('Invoices show the wrong currency', '2031-02-04', 'fixed'),
    ('Cannot export a report', '2031-02-06', NULL);
