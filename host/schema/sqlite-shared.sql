-- Marks a file as an application's, whose header says nothing about the queue. It has no rows.
CREATE TABLE evq_shared (unused INTEGER);
