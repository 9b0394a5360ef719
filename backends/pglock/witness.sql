-- The server can forget a lock that is held: by a crash, a promotion, a TRUNCATE, a
-- DROP or a restored backup, or because the address now leads to another server.
-- Nothing may then be granted until every lease from before has ended.

create or replace function distlock_now() returns bigint language sql as $$
  select (date_part('epoch', clock_timestamp()) * 1e6)::bigint
$$;

-- The witness counts only with its canary: a row among the tickets, which goes when
-- they do. It names the transaction that wrote it, so a restored copy does not count.
create or replace function distlock_intact_witness() returns setof distlock_witness language sql stable as $$
  select * from distlock_witness w
  where w.epoch = (select t.place from distlock_tickets t where t.id = 0 and t.owner::text = t.xmin::text)
$$;

-- When the last lease that the server knows of ends, once it has lost the tickets.
create or replace function distlock_leases_end(at bigint, my_lease bigint, settle bigint, pooled boolean) returns bigint language sql as $$
  select greatest(
    -- A row from another server, written while this one ran, shows a promoted standby,
    -- which may lack the latest looks.
    (select greatest(at + settle, max(o.lease + case
       when o.server_started <> pg_postmaster_start_time() and to_timestamp(o.looked / 1e6) > pg_postmaster_start_time()
       then at else o.looked end))
     from distlock_owners o having count(*) > 0),
    -- The owners may have been dropped or put back too, but their sessions are marked.
    (select at + my_lease from pg_locks l join pg_database d on d.oid = l.database
     where l.locktype = 'advisory' and d.datname = current_database()
       and l.classid = hashtext('distlock')::oid and l.objid = hashtext(current_schema)::oid limit 1),
    -- Otherwise this is a first use, unless the server is so new that nobody has found it
    -- yet, or a pooler has closed the marked sessions.
    case when pooled then at else (date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint end + settle)
$$;

-- Each Backend looks about once a second. It says what it saw last, and for how much
-- longer it may count on locks from then. Whoever finds the witness in doubt puts
-- grants off by settle at least, so that the others can look and put them off further.
create or replace function distlock_look(
  version int, me bigint, my_lease bigint, settle bigint, last_epoch bigint, last_look bigint, owed bigint, pooled boolean,
  out at bigint, out epoch bigint, out grants_from bigint
) language plpgsql as $$
declare
  w distlock_witness;
begin
  perform distlock_require(version);
  select * into w from distlock_intact_witness();
  if w.server_started is distinct from pg_postmaster_start_time() then
    perform pg_advisory_xact_lock('distlock_tickets'::regclass::int, -1);
    select * into w from distlock_intact_witness();
  end if;
  at := distlock_now();

  if w.epoch is null then
    with former as (delete from distlock_witness returning *)
    insert into distlock_witness
    select at, pg_postmaster_start_time(), greatest(max(former.grants_from), distlock_leases_end(at, my_lease, settle, pooled)) from former
    returning * into w;
    delete from distlock_tickets where id = 0;
    insert into distlock_tickets (key, place, id, owner, state)
    values ('00000000-0000-0000-0000-000000000000', at, 0, pg_current_xact_id()::xid::text::bigint, 'canary');
  elsif w.server_started <> pg_postmaster_start_time() then
    -- A clean restart keeps the tickets, but these files may be an older copy.
    update distlock_witness x set server_started = pg_postmaster_start_time(), grants_from = greatest(x.grants_from, at + settle)
    where x.epoch = w.epoch returning * into strict w;
  end if;

  if owed > 0 and (w.epoch <> last_epoch or not exists (select from distlock_owners where owner = me and looked >= last_look)) then
    update distlock_witness x set grants_from = greatest(x.grants_from, at + owed) where x.epoch = w.epoch returning * into strict w;
  end if;

  -- This write is logged, so a primary that has lost a synchronous standby extends no lease.
  insert into distlock_owners values (me, at, my_lease, pg_postmaster_start_time())
  on conflict (owner) do update set looked = excluded.looked, server_started = excluded.server_started;
  perform pg_try_advisory_lock_shared(hashtext('distlock'), hashtext(current_schema)); -- marks the session
  epoch := w.epoch;
  grants_from := w.grants_from;
end $$;
