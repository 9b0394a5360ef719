-- One operation. Its text is a claim's lock or a renewal's caller, in hex.
if to_regtype('distlock_op') is null then
  create type distlock_op as (key uuid, id bigint, ttl bigint, lease bigint, max_holders int, followers int, once boolean, try boolean, text text);
end if;

-- Whoever changes a lock first takes its stripe, which is its key's first byte modulo
-- 16. They are given in order, so batches cannot deadlock.
create or replace function distlock_enter(stripes int[]) returns bigint language plpgsql as $$
begin
  perform pg_advisory_xact_lock('distlock_tickets'::regclass::int, unnest(stripes));
  return distlock_now();
end $$;

create or replace function distlock_waits_until(ticket_owner bigint) returns bigint language plpgsql stable as $$
begin
  return coalesce((select expires from distlock_waiters where owner = ticket_owner), 0);
end $$;

-- The queue rule. It drops who has expired, and offers the lock to waiters while every
-- limit allows it. All of those are woken but the claimants, who are here already.
create or replace function distlock_advance(lock_key uuid, at bigint, liveness bigint, claimants bigint[]) returns void language plpgsql as $$
declare
  t       distlock_tickets;
  holders int := 0;
  most    int;
begin
  for t in select * from distlock_tickets where key = lock_key order by place loop
    if coalesce(t.expires, distlock_waits_until(t.owner)) < at then
      delete from distlock_tickets where id = t.id and owner = t.owner;
      continue;
    end if;
    holders := holders + 1;
    most := least(most, t.max_holders);
    exit when holders > most;
    if t.state = 'waiting' then
      update distlock_tickets set state = 'offered', expires = at + liveness where id = t.id and owner = t.owner;
      perform pg_notify('distlock_' || t.owner, (t.id - t.owner)::text) where t.id <> all (claimants);
    end if;
    exit when holders = most;
  end loop;
end $$;

-- Applies one Backend's batch. Each operation is harmless if repeated. The outcomes
-- are lists of ids: a claim in none is still waiting, and any other is absent.
create or replace function distlock_apply(
  me bigint, my_pid int, my_host bytea, liveness bigint, stripes int[],
  known_epoch bigint, heeds_pause boolean, deadline bigint,
  records distlock_op[], renewals distlock_op[], releases bigint[], keeps bigint[], firsts distlock_op[], claims distlock_op[],
  out at bigint, out granted bigint[], out queued bigint[], out recorded bigint[], out broken bigint[], out done bigint[]
) language plpgsql as $$
declare
  o         distlock_op;
  t         distlock_tickets;
  contended uuid[];           -- the locks whose queues may move
  claimants bigint[] := '{}'; -- the claims that stand in a queue
begin
  at := distlock_enter(stripes);

  if records is not null then
    insert into distlock_records as r
    select key, at + max(ttl) from unnest(records) group by key
    on conflict (key) do update set expires = greatest(r.expires, excluded.expires);
  end if;

  foreach o in array coalesce(renewals, '{}') loop
    update distlock_tickets
    set expires = at + o.ttl, followers = o.followers, caller = coalesce(decode(o.text, 'hex'), caller),
        state = case when o.id = any (keeps) then 'kept' else state end
    where id = o.id and owner = me and state in ('granted', 'kept') and expires >= at;
    if found then
      done := done || o.id;
    elsif (select state from distlock_tickets where id = o.id and owner = me) = 'broken' then
      broken := broken || o.id;
    end if;
  end loop;

  -- A ticket to be kept is among the releases too, and goes unless it now is kept.
  if releases is not null then
    with gone as (
      delete from distlock_tickets where id = any (releases) and owner = me and (state = 'kept' and id = any (keeps)) is not true
      returning key, id, token, expires, alone)
    select done || array_agg(id) filter (where token is not null and expires >= at),
           array_agg(key) filter (where not alone)
    into done, contended from gone;
  end if;

  -- Most first claims find their lock idle, and one statement grants all of those.
  if firsts is not null then
    with taken as (
      insert into distlock_tickets
      select distinct on (c.key) c.key, 0, c.id, me, 'granted', at + c.ttl, at, c.lease, c.max_holders, c.followers,
        my_pid, my_host, decode(c.text, 'hex'), null::bytea, true
      from unnest(firsts) with ordinality c
      where (select true from distlock_tickets x where x.key = c.key limit 1) is null
        and (c.once and (select r.expires from distlock_records r where r.key = c.key) > at) is not true
      order by c.key, c.ordinality
      returning id)
    select array_agg(id) into granted from taken;
    claims := claims || firsts;
  end if;

  if cardinality(claims) > coalesce(cardinality(granted), 0) then
    insert into distlock_waiters values (me, at + liveness) on conflict (owner) do update set expires = excluded.expires;
    foreach o in array claims loop
      continue when o.id = any (granted);
      if o.once then
        if (select expires from distlock_records where key = o.key) > at then
          recorded := recorded || o.id;
          continue;
        end if;
      end if;
      select * into t from distlock_tickets where id = o.id and owner = me;
      if t.expires < at then
        delete from distlock_tickets where id = o.id and owner = me;
        t := null;
      end if;
      if t.id is null then
        select * into t from distlock_tickets where key = o.key order by place desc limit 1;
        if t.alone then
          update distlock_tickets set alone = false where id = t.id and owner = t.owner;
        end if;
        insert into distlock_tickets values (
          o.key, coalesce(t.place + 1, 0), o.id, me, 'waiting', null, null, o.lease, o.max_holders, o.followers, my_pid, my_host, decode(o.text, 'hex'));
        queued := queued || o.id;
      elsif t.state = 'broken' then
        broken := broken || o.id;
        continue;
      elsif t.state = 'offered' then -- its queue need not move
        claimants := claimants || o.id;
        continue;
      elsif t.followers is distinct from o.followers then
        update distlock_tickets set followers = o.followers where id = o.id and owner = me;
      end if;
      contended := contended || o.key;
      claimants := claimants || o.id;
    end loop;
  end if;

  if contended is not null then
    perform distlock_advance(key, at, liveness, claimants) from unnest(contended) key group by key;
  end if;

  if claimants <> '{}' then
    foreach o in array claims loop
      continue when o.id <> all (claimants);
      update distlock_tickets set state = 'granted', token = at, expires = at + o.ttl, followers = o.followers
      where id = o.id and owner = me and state in ('offered', 'granted');
      if found then
        granted := granted || o.id;
      elsif o.try then
        delete from distlock_tickets where id = o.id and owner = me and state = 'waiting'; -- a late copy may find it kept
        perform distlock_advance(o.key, at, liveness, claimants) where cardinality(claimants) > 1;
      end if;
    end loop;
  end if;

  -- These come last, so that they also see what happened while the batch ran.
  if claims is not null or renewals is not null then
    if not exists (
      select from distlock_intact_witness() w
      where w.epoch = known_epoch and w.server_started = pg_postmaster_start_time() and (claims is null or not heeds_pause or w.grants_from <= at)
    ) then
      raise 'the server has restarted or lost its locks since it was last looked at' using errcode = 'DL002';
    end if;
  end if;
  if claims is not null and distlock_now() > deadline then
    raise 'the request came after its sender had given up' using errcode = 'DL002';
  end if;
end $$;

-- Stands in for the heartbeats of an owner who awaits many locks. For each ticket it
-- says whether holders who will not expire soon are enough to keep that one waiting.
create or replace function distlock_keep_alive(me bigint, liveness bigint, tickets distlock_op[]) returns boolean[] language plpgsql as $$
declare
  soon bigint := distlock_now() + liveness;
begin
  insert into distlock_waiters values (me, soon) on conflict (owner) do update set expires = excluded.expires;
  return array(
    select (select count(*) >= least(min(t.max_holders), o.max_holders) from distlock_tickets t where t.key = o.key and t.expires > soon)
      and not (o.once and (select true from distlock_records r where r.key = o.key) is not null)
    from unnest(tickets) o);
end $$;

-- The tickets that would be woken, for an owner who cannot listen.
create or replace function distlock_wakeups(me bigint) returns bigint[] language plpgsql as $$
begin
  return array(select id - me from distlock_tickets where owner = me and state in ('offered', 'broken'));
end $$;
