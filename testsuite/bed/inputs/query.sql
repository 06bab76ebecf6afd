create table stock(name text primary key, price real, tags text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 12)
insert into stock select printf('item %02d', i), i * 1.25, json_array(i % 3, 'x') from n;
update stock set price = round(price * 1.1, 2) where name like '%1%';
select json_extract(tags, '$[0]') as kind, count(*), sum(price) from stock group by 1 order by 3;
select * from absent;
