# shellcheck shell=sh
# A timed join, whose answer stays the same with a coarser index.
runs sqlite3 -init join.sql results.db .quit
has_file join.sql << 'END'
PRAGMA automatic_index = off;
CREATE TABLE answers (total);
CREATE TEMP TABLE items AS
    SELECT value AS id, value / 100 AS page, value * 7919 % 100003 AS link FROM generate_series(1, 100000);
CREATE INDEX lookup ON items (page, id);
.timer on
INSERT INTO answers SELECT sum(b.link) FROM items a CROSS JOIN items b ON b.page = a.link / 100 AND b.id = a.link;
.timer off
SELECT total FROM answers;
END
change_file join.sql 's/(page, id)/(page)/'
takes_harmless_edits
figure() { awk '/^Run Time/ { print $4 }' stdout; }
