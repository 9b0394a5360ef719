create or replace function distlock_queue(lock_key uuid) returns json language sql as $$
  select coalesce(json_agg(t), '[]') from (
    select state, token, max_holders, followers, pid, encode(host, 'base64') host, encode(caller, 'base64') caller
    from distlock_tickets where key = lock_key and coalesce(expires, distlock_waits_until(owner)) >= distlock_now()) t
$$;

create or replace function distlock_locks(prefix bytea) returns text[] language sql as $$
  select coalesce(array_agg(distinct encode(name, 'base64')), '{}') from distlock_tickets
  where substr(name, 1, length(prefix)) = prefix and coalesce(expires, distlock_waits_until(owner)) >= distlock_now()
$$;

-- A broken ticket stays until its holder has been told, or must have noticed by itself.
create or replace function distlock_break(lock_key uuid, stripes int[], liveness bigint, out at bigint) language plpgsql as $$
declare
  t record;
begin
  at := distlock_enter(stripes);
  delete from distlock_records where key = lock_key;
  delete from distlock_tickets where key = lock_key and state = 'kept';
  for t in
    update distlock_tickets set state = 'broken', expires = least(expires, at + lease) where key = lock_key and state = 'granted'
    returning owner, id
  loop
    perform pg_notify('distlock_' || t.owner, (t.id - t.owner)::text);
  end loop;
  perform distlock_advance(lock_key, at, liveness, '{}');
end $$;

-- Removes what has expired, unless another Backend did within the period. It takes no
-- stripe, and waits for no row, so it cannot deadlock with a batch.
create or replace function distlock_sweep(period bigint, out at bigint) language plpgsql as $$
begin
  at := distlock_now();
  set local synchronous_commit = off;
  update distlock_witness set swept = at
  where ctid = (select ctid from distlock_witness where abs(at - swept) >= period limit 1 for update skip locked);
  if not found then
    return;
  end if;
  delete from distlock_tickets where ctid = any (array(
    select ctid from distlock_tickets where id <> 0 and coalesce(expires, distlock_waits_until(owner)) < at for update skip locked));
  delete from distlock_records where ctid = any (array(
    select ctid from distlock_records where expires < at limit 100000 for update skip locked));
  delete from distlock_waiters where ctid = any (array(select ctid from distlock_waiters where expires < at for update skip locked));
  delete from distlock_owners where ctid = any (array(select ctid from distlock_owners where looked + lease < at for update skip locked));
end $$;
