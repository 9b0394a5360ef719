-- Every time is in microseconds since 1970, by the server's clock. A lock's key is
-- the first half of the SHA-256 of its name, which may be too long for an index.

-- A lock is its tickets, in the order of place. They are unlogged, so that a lock
-- waits for no disk. A crash or a promotion empties the table: see distlock_look.
create unlogged table if not exists distlock_tickets (
  key         uuid   not null,
  place       bigint not null,
  id          bigint not null, -- its owner plus its number there, which is what a wake-up carries
  owner       bigint not null, -- a random number for each Backend
  -- waiting, offered (its time has come, and it must claim), granted, broken or kept
  state       text   not null,
  expires     bigint,          -- null while it waits: it then lasts as its owner does
  token       bigint,          -- the time of its grant
  lease       bigint,
  max_holders int,
  followers   int,
  pid         int,
  host        bytea,
  name        bytea,
  caller      bytea,
  -- Whether it has had the lock's queue to itself, so that its release need wake nobody.
  alone       boolean not null default false,
  unique (key, place),
  unique (id, owner)
) with (vacuum_truncate = off); -- truncating would stop every batch meanwhile

if to_regclass('distlock_woken') is null then
  create index distlock_woken on distlock_tickets (owner) where state in ('offered', 'broken');
end if;

-- Until when each owner's waiting tickets last.
create unlogged table if not exists distlock_waiters (owner bigint primary key, expires bigint not null);

-- The successes that Once remembers.
create table if not exists distlock_records (key uuid primary key, expires bigint not null, unique (expires, key));

-- Each owner's last look. It counts on no lock for longer than its lease from then.
create table if not exists distlock_owners (
  owner          bigint primary key,
  looked         bigint not null,
  lease          bigint not null,
  server_started timestamptz not null
);

-- One row, which says from when locks may be granted. A restored dump can add another.
create unlogged table if not exists distlock_witness (
  epoch          bigint primary key, -- when the tickets were last found to be lost
  server_started timestamptz not null,
  grants_from    bigint not null,
  swept          bigint not null default 0
);
