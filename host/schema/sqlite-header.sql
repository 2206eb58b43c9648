-- Marks a file as evq's own, in format 1. The id spells "evq!".
PRAGMA application_id = 1702261025;
PRAGMA user_version = 1;
