"""An import acts alone on strong evidence, and otherwise stops before it stores anything."""

from pathlib import Path

import pytest

from app.domain.errors import InvalidError
from app.domain.values import to_iso
from app.importer.detection import kind_of
from app.importer.mapping import decide
from app.importer.options import ImportOptions
from app.importer.sources import Input, Source
from tests.importing import causes, counts

PLEDGES = "id,campaign,donor"


def table(header, *cells, lead="id"):
    """Rows that differ only in the cells given."""
    filler = ",p,u{}" if lead == PLEDGES else ""
    return f"{lead},{header}\n" + "".join(
        f"{n}{filler.format(n)},{cell}\n" for n, cell in enumerate(cells, 1)
    )


def pledges(header, *cells):
    return table(header, *cells, lead=PLEDGES)


@pytest.mark.parametrize(
    ("name", "text", "field", "values"),
    [
        (
            "projects",
            table("Result", "Funded", "unsuccessful", ""),
            "state",
            ["successful", "failed", "live"],
        ),
        ("projects", table("goal,verdict", "1,failed", "2,success"), "state", ["failed", "successful"]),
        (
            "projects",
            table("Campaign Status", "Closed", "Canceled by creator"),
            "state",
            ["suspended", "canceled"],
        ),
        ("projects", table("state,status", "NY,failed", "TX,live"), "state", ["failed", "live"]),
        ("projects", table("status,deleted_at", "live,2026-01-01", "live,"), "state", ["canceled", "live"]),
        ("projects", table("Campaign Closing Date", "1970-01-02"), "deadline", [86_400 * 10**6]),
        ("projects", table("goal (thousands)", "1.5"), "goal", ["1500"]),
        ("projects", table("goal", "£500"), "currency", ["GBP"]),
        ("pledges", pledges("State", "WA", "OK"), "state", ["active", "active"]),
        ("pledges", pledges("City,State", "Salem,Oregon"), "state", ["active"]),
        ("pledges", pledges("Billing State,Order Status", "CA,Payment failed"), "state", ["canceled"]),
        ("pledges", pledges("status,refunded", "paid,false", "paid,TRUE"), "state", ["active", "refunded"]),
        ("pledges", pledges("Cancelled At", "", "2026-02-01"), "state", ["active", "canceled"]),
        (
            "pledges",
            pledges("is_refunded", *["" for _ in range(8)], "1"),
            "state",
            ["active"] * 8 + ["refunded"],
        ),
        (
            "pledges",
            pledges("amount,amount_refunded", "9,9.00", "9,0", "9,2"),
            "state",
            ["refunded", "active", "active"],
        ),
        ("pledges", pledges("status,livemode", "paid,true", "paid,false"), "state", ["active", "canceled"]),
        ("pledges", pledges("Payment Mode", "live", "test"), "state", ["active", "canceled"]),
        (
            "projects",
            table("status,is_published", "live,true", "live,false", "funded,false"),
            "state",
            ["live", "suspended", "successful"],
        ),
        ("pledges", pledges("channel,zip", "online,10001"), "state", ["active"]),
        ("pledges", pledges("amount_cents", "1999"), "amount", ["19.99"]),
        ("pledges", pledges("Gift Amount", "7"), "amount", ["7"]),
        ("pledges", pledges("Amount (€)", "7"), "currency", ["EUR"]),
        ("pledges", pledges("amount_gbp", "7"), "currency", ["GBP"]),
        ("pledges", pledges("amount", "$5", "€6", "R$ 7", "8"), "currency", ["USD", "EUR", "BRL", None]),
        ("pledges", pledges("amount", "$5", "$6"), "currency", [None, None]),
        ("pledges", "id,project,Donor,Donor ID\n1,p,Ann Lee,7\n", "backer_id", ["7"]),
        ("pledges", "id,project,user_id,donor_id\n1,p,7,7\n", "backer_id", ["7"]),
        ("pledges", "id,project,user,team\n1,p,7,N/A\n", "group_id", [None]),
    ],
)
def test_names_and_values_together_settle_a_field(importer, name, text, field, values):
    assert not importer.load(f"{name}.csv", text).rejected
    assert importer.rows(name, field) == values


@pytest.mark.parametrize(
    ("header", "cell", "options", "time"),
    [
        ("Date,Time", "2026-03-02,6:30 PM", {}, "18:30"),
        ("Time,Note,Date", "18:30:00,hi,2026-03-02", {}, "18:30"),
        ("created_at_utc", "2026-03-02 18:30", {"timezone": "Asia/Tokyo"}, "18:30"),
        ("Date (Europe/Paris)", "2026-03-02 18:30", {}, "17:30"),
        ("Date (GMT-3)", "2026-03-02 18:30", {}, "21:30"),
        ("Date (PT)", "2026-03-02 08:30", {"units": {"created_at": "America/Los_Angeles"}}, "16:30"),
        ("date", "2026-03-02 08:30 Asia/Tehran", {}, "05:00"),
        ("date,Heure", "2026-03-02,14h05", {}, "14:05"),
        ("date,Uhrzeit", "02.03.2026,9.15 Uhr", {}, "09:15"),
        ("Date,Time", "2026-03-02,2 PM", {}, "14:00"),
        ("Date,Time,Zone", "2026-03-02,0830,PST", {"columns": {"created_at": "Date+Time+Zone"}}, "16:30"),
        ("date", "20260302T083000Z", {}, "08:30"),
        ("date", "2026-03-02 08:30 EST", {}, "13:30"),
        ("date", "2026-03-02 08:30 IST", {"timezone": "Asia/Kolkata"}, "03:00"),
        ("date", "Mon Mar 02 08:30:00 +0200 2026", {}, "06:30"),
        ("date", "Mon Mar  2 08:30:00 UTC 2026", {}, "08:30"),
        ("date", "2026-03-02T08:30:00+01:00[Europe/Rome]", {}, "07:30"),
        ("date", "2026-03-02 08:30:00.5 -0700 MST", {}, "15:30"),
    ],
)
def test_a_time_keeps_its_clock_and_its_zone(importer, header, cell, options, time):
    importer.load("pledges.csv", pledges(header, cell), **options)
    assert to_iso(importer.rows("pledges", "created_at")[0]).startswith(f"2026-03-02T{time}:00")


@pytest.mark.parametrize(
    ("name", "text", "message", "options"),
    [
        ("projects", table("title,status", "a,1", "b,2"), "'status'.*--state", {"columns": {"state": ""}}),
        ("projects", table("title,state", "a,aktiv"), "'state'.*--state", {"states": {"aktiv": "live"}}),
        (
            "projects",
            table("title,is_over", "a,false", "b,true"),
            "'is_over'",
            {"columns": {"projects.state": ""}},
        ),
        (
            "projects",
            table("title,Laufzeit bis", "a,2020-01-01"),
            "deadline=Laufzeit bis",
            {"columns": {"deadline": "Laufzeit bis"}},
        ),
        (
            "projects",
            table("title,budget_requested", "a,50"),
            "goal=budget_requested",
            {"columns": {"goal": ""}},
        ),
        (
            "projects",
            table("end_date,closes_at", "2020-01-01,2021-01-01"),
            "could each be deadline",
            {"columns": {"deadline": "end_date"}},
        ),
        (
            "projects",
            table("state,status", "live,suspended"),
            "could each be state",
            {"columns": {"state": "status"}},
        ),
        ("projects", table("project_id,title", "7,News"), "could each be id", {"columns": {"id": "id"}}),
        ("projects", table("colour", "red"), "only its name.*--kind", {"kind": "projects"}),
        (
            "projects",
            table("goal (USD),currency", "5,EUR"),
            "--set currency",
            {"constants": {"currency": "USD"}},
        ),
        ("projects", table("title,city,state", "a,Ulm,aktiv"), "'state'", {"columns": {"state": ""}}),
        (
            "pledges",
            pledges("Zahlung", *["Bezahlt"] * 600, "Erstattet"),
            "'Zahlung'",
            {"ignore": ("zahlung",)},
        ),
        (
            "pledges",
            pledges("date,Kl", "2026-01-01,14.05"),
            r"created_at=date\+Kl",
            {"columns": {"created_at": "date+Kl"}},
        ),
        ("pledges", pledges("type", "payout"), "'type'", {"columns": {"state": ""}}),
        ("pledges", pledges("amount,unit", "9,cents"), "--unit amount=", {"units": {"amount": "cents"}}),
        ("pledges", pledges("date,tz", "2026-01-01 10:00,CET"), "--unit", {"units": {"created_at": "CET"}}),
        ("pledges", pledges("backer_id", ""), "could each be backer_id", {"columns": {"backer_id": "donor"}}),
        ("pledges", pledges("Montant", "25"), "amount=Montant", {"columns": {"amount": "Montant"}}),
        ("pledges", pledges("shipping_status", "failed"), "'shipping_status'", {"columns": {"state": ""}}),
        (
            "pledges",
            pledges("status,refund_status", "paid,refunded"),
            "could each be state",
            {"columns": {"state": "refund_status"}},
        ),
        ("pledges", pledges("amount (satoshi)", "9"), "--unit amount=", {"units": {"amount": "0.00000001"}}),
        ("pledges", pledges("amount_minor,currency", "9,jpy"), "--unit amount=", {"units": {"amount": "1"}}),
        (
            "pledges",
            pledges("date (ET)", "2026-01-01"),
            "--unit created_at=",
            {"timezone": "America/New_York"},
        ),
        ("pledges", "project,amount\np,5\n", "--map backer_id= if all", {"columns": {"backer_id": ""}}),
        (
            "pledges",
            "project,team,email\np,g,a@b.c\n",
            "backer_id=email",
            {"columns": {"backer_id": "email"}},
        ),
        ("pledges", "project,user\np,u1;u2\n", "--split 'backer_id=;'", {"lists": {"backer_id": ";"}}),
        ("pledges", "project,user_ids,amount\np,u1;u2,5\n", "--map amount=", {"columns": {"amount": ""}}),
        (
            "pledges",
            "project,user\np,7\nq,7\nr,7\np,okänd\nq,okänd\n",
            "--anonymous 'okänd'",
            {"anonymous": ("okänd",)},
        ),
        (
            "pledges",
            "id,project,user\n1,p,a\n1,q,b\n",
            r"id=project\+id",
            {"columns": {"pledges.id": "project+id"}},
        ),
        ("pledges", "id,project,user\n1,p,a\n1,q,a\n", "--allow-moves", {"allow_moves": True}),
        (
            "donors",
            "Donor ID,Amount,Date\n7,5,2026-01-01\n",
            "--set project_id=",
            {"constants": {"project_id": "p"}},
        ),
        ("bookmarks", "user_id,project_id\nu,p\n", "--kind", {"kind": "pledges"}),
        ("views", "user_id,project_id\nu,p\n", "--set kind=", {"constants": {"kind": "view"}}),
    ],
)
def test_a_doubt_stops_the_import_and_its_option_settles_it(importer, name, text, message, options):
    with pytest.raises(InvalidError, match=message):
        importer.load(f"{name}.csv", text)
    assert importer.rows("projects") == importer.rows("pledges") == []
    summary = importer.load(f"{name}.csv", text, **options)
    assert summary.files[0].new and not summary.rejected


def decided(name, text, **options):
    """The columns for each field, with no file and no database."""
    header, *rows = (line.split(",") for line in text.splitlines())
    samples = {column: [row[at] for row in rows if row[at]] for at, column in enumerate(header)}
    source, given = Source("", header, {}, "table", samples=samples), ImportOptions(**options)
    return decide(kind_of(Input(Path(f"{name}.csv")), source, given, ()), source, given)


@pytest.mark.parametrize(
    ("name", "text", "field", "column"),
    [
        ("projects", table("title,Ergebnis", *["a,erfolgreich", "b,gescheitert"] * 2), "state", "Ergebnis"),
        ("projects", table("title,reached", "a,true", "b,false"), "state", "reached"),
        ("projects", table("title,situação", "a,cancelado"), "state", "situação"),
        ("projects", table("title,Fin", "a,2 mars 2025"), "deadline", "Fin"),
        ("projects", table("title,Einde", "a,45385"), "deadline", "Einde"),
        ("projects", table("title,Objectif", "a,5000"), "goal", "Objectif"),
        ("pledges", pledges("txn_verdict", "OK", "OK", "REFUNDED"), "state", "txn_verdict"),
        ("pledges", pledges("City,State", "Ulm,Bezahlt", "Ulm,Storniert"), "state", "State"),
        ("pledges", pledges("Brut,Net", "25,24"), "amount", "Brut"),
        ("pledges", pledges("Zahlung", "bezahlt", "erstattet"), "state", "Zahlung"),
        ("pledges", pledges("payment", "Validé", "Validé", "Remboursé"), "state", "payment"),
        ("pledges", pledges("決済", "完了", "返金", "完了"), "state", "決済"),
        ("pledges", pledges("st", "P", "R", "P"), "state", "st"),
        ("pledges", pledges("disposition", "cleared", "bounced"), "state", "disposition"),
        ("pledges", pledges("Vermerk", "", "storniert", "", "storniert"), "state", "Vermerk"),
        ("pledges", pledges("is_test,esito", "0,OK", "0,KO"), "state", "esito"),
        (
            "projects",
            table("title,deadline,fase", "a,2030-01-01,lopend", "b,2030-01-01,gestopt"),
            "state",
            "fase",
        ),
        ("projects", table("title,online_days", "a,40"), "deadline", "online_days"),
        ("pledges", pledges("Quand", "2026-01-01"), "created_at", "Quand"),
        ("pledges", pledges("amount,Devise", "9,EUR"), "currency", "Devise"),
        ("pledges", pledges("Moeda", "KES"), "currency", "Moeda"),
        ("pledges", pledges("Währung", "€"), "currency", "Währung"),
        ("pledges", table("project,user_id,crm_id", "p,0,3", "p,0,4", "p,9,5"), "backer_id", "crm_id"),
        ("pledges", table("project,user_id,email", "p,,a@x", "p,,b@x", "p,9,c@x"), "backer_id", "email"),
    ],
)
def test_values_raise_a_doubt_whatever_the_columns_name(name, text, field, column):
    with pytest.raises(InvalidError, match=f"'{column}'.*--map '?{field}="):
        decided(name, text)
    assert decided(name, text, columns={field: column}).columns[field].split(" + ")[0] == column


@pytest.mark.parametrize(
    "text",
    [
        pledges("occasion,frequency", "Birthday,once", "Wedding,monthly"),
        pledges("type", "donation", "donation", "matching"),
        pledges("Zahlungsart", "Karte", "Karte", "Lastschrift"),
        pledges("País", "ES", "ES", "PT"),
        pledges("amount,Dankeschön", *["5,Aufkleber"] * 4, *["30,Buch"] * 3),
        pledges("amount,card_type", "5,credit", "5,debit"),
        pledges("amount,Payment Type", "5,Transfer", "5,Card"),
        pledges("amount,date,net", "11,2026-01-01,10.35"),
    ],
)
def test_a_harmless_column_is_left_alone(text):
    columns = decided("pledges", text).columns
    assert "state" not in columns and "+" not in "".join(columns.values())


def test_naming_a_column_keeps_those_that_go_with_it():
    text = pledges("Brut,type,Jour,Heure", "5,gift,2026-01-01,14h05", "5,refund,2026-01-01,9h")
    columns = decided("pledges", text, columns={"amount": "Brut", "created_at": "Jour"}).columns
    assert (columns["amount"], columns["created_at"]) == ("Brut + type", "Jour + Heure")


def test_a_ledgers_unknown_word_for_a_refund(importer):
    text = table("project,user,amount,status,type", "p,u,5,paid,Spende", "p,u,5,paid,Rückbuchung")
    with pytest.raises(InvalidError, match=r"--map 'amount=amount \+ type'"):
        importer.load("transactions.csv", text)
    states = {"Rückbuchung": "refunded"}
    importer.load("transactions.csv", text, columns={"amount": "amount + type"}, states=states)
    assert importer.rows("pledges", "id", "state") == [("1", "refunded")]


@pytest.mark.parametrize(
    "cells",
    [
        ["A kind stranger", "A kind stranger", "Ann Lee", "Ann Lee", "Jan van Dijk"],
        ["Well Wisher"] * 5 + ["Ann Lee", "Bo Wu"],
        ["none@x.org"] * 5 + ["ann@x.org", "bo7@x.org"],
    ],
)
def test_a_placeholder_stands_out_by_its_shape_or_its_rows(importer, cells):
    text = table("project,donor", *(f"p,{cell}" for cell in cells))
    with pytest.raises(InvalidError, match=f"give --anonymous '{cells[0]}' if"):
        importer.load("pledges.csv", text)
    assert importer.load("pledges.csv", text, anonymous=(cells[0],)).totals.anonymous == cells.count(cells[0])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("projects", table("goal (USD millions)", "5"), "--unit goal="),
        ("pledges", pledges("date (Berlin time)", "2026-01-01 10:00"), "--unit created_at="),
        ("pledges", "project,user\np,ann;bob\n", "--split"),
        ("pledges", pledges("Date,Time,TimeZone", "2026-01-01,10:00,PST"), r"Date \+ Time \+ TimeZone"),
        ("pledges", pledges("object,livemode,amount", "charge,true,2500"), "--unit amount="),
        ("backers", table("city,Betrag", "Ulm,25 €"), "'Betrag'.*--kind pledges"),
    ],
)
def test_more_doubts(name, text, message):
    with pytest.raises(InvalidError, match=message):
        decided(name, text)


@pytest.mark.parametrize(
    ("text", "field", "columns"),
    [
        (pledges("status,voided", "paid,true", "paid,false"), "state", "status + voided"),
        (pledges("Heure,amount,date", "14:05,5,2026-01-01"), "created_at", "date + Heure"),
        (pledges("amount,entry", "5,gift", "5,gift", "5,refund"), "amount", "amount + entry"),
        (pledges("method,country", "card,USA", "card,USA", "cash,KEN"), "state", None),
    ],
)
def test_values_show_which_columns_go_together(text, field, columns):
    assert decided("pledges", text).columns.get(field) == columns


def test_evidence_counts_at_the_end_of_a_sorted_file(importer):
    importer.load("projects.csv", table("title,verdict", *["a,live"] * 600, "b,failed"))
    assert importer.rows("projects", "state").count("failed") == 1


def test_a_platforms_other_tables_are_skipped(importer):
    others = {
        "campaign_faqs.csv": "id,campaign_id,title,body\n1,1,Why?,So\n",
        "campaign_milestones.csv": "id,campaign_id,title,target\n5,1,Half,50\n",
        "campaign_stats.csv": "campaign_id,goal,raised\n1,9,9\n",
        "campaigns_translations.csv": "campaign_id,locale,title\n1,fr,Cerf-volant\n",
        "campaign_followers.csv": "campaign_id,user_id,created_at\n1,u,2026-01-01\n",
        "project_members.csv": "project_id,user_id,role\n1,u,editor\n",
        "saved_projects.csv": "user_id,project_id\nu,1\n",
        "payouts.csv": "id,campaign_id,user_id,amount\n1,1,owner,500\n",
        "payment_methods.csv": "id,user_id,brand\n1,u,visa\n",
        "user_addresses.csv": "id,user_id,city\n1,u,Oslo\n",
        "events.csv": "id,title,start_date,end_date\n1,Gala,2026-01-01,2026-01-02\n",
        "comments.jsonl": '{"id": 1, "project_id": 1, "user_id": "u", "text": "Hi"}',
    }
    for name, text in others.items():
        importer.save(f"site/{name}", text)
    importer.save("site/campaigns.csv", "id,title,status\n1,Kite,suspended\n")
    importer.save("site/donations.csv", "id,campaign_id,user_id,amount\n1,1,u,5\n")
    summary = importer.run(importer.folder / "site")
    assert [file.path.name for file in summary.files] == ["campaigns.csv", "donations.csv"]
    assert all(any(name in note for note in summary.notes) for name in others)


def test_a_narrower_file_beside_the_plain_one_is_a_doubt(importer):
    importer.save("twice/campaigns.csv", "id,title,status\n1,Kite,suspended\n")
    importer.save("twice/campaigns_old.csv", "id,title,status\n1,Kite,live\n")
    with pytest.raises(InvalidError, match=r"campaigns_old\.csv: another file"):
        importer.run(importer.folder / "twice")
    importer.save("other/projekte.csv", "id,title,goal,status\n1,Kite,9,suspended\n")
    importer.save("other/ziele.csv", "id,title,goal\n1,Half,5\n")
    with pytest.raises(InvalidError, match=r"ziele\.csv: its ids in 'id' have other titles"):
        importer.run(importer.folder / "other")
    importer.save("other/projekte.csv", "id,title,goal,status\n1,Kite,9,suspended\n2,Drum,9,live\n")
    importer.save("other/ziele.csv", "id,title,goal\n1,Kite II,9\n3,Loom,5\n")
    assert len(importer.run(importer.folder / "other").files) == 2


def test_an_amount_in_another_currency_than_its_row_is_rejected(importer):
    summary = importer.load("pledges.csv", pledges("amount,currency", "5000 JPY,USD", "€5,eur", "$5,CAD"))
    assert list(causes(summary)) == [2]


def test_ids_that_restart_in_each_campaigns_report(importer):
    files = [importer.save(f"pledges-{key}.csv", f"id,project,user\n1,{key},u{key}\n") for key in "ab"]
    with pytest.raises(InvalidError, match="two campaigns"):
        importer.run(*files)
    importer.run(files[0])
    with pytest.raises(InvalidError, match="two campaigns"):
        importer.run(files[1])
    assert importer.rows("pledges", "project_id") == ["a"]


@pytest.mark.parametrize(
    ("cells", "options", "backers"),
    [
        (["Anonymous Donor", "(guest)", "-", "Anónimo", "Ann", "Anona"], {}, [None] * 4 + ["Ann", "Anona"]),
        (["Ann Lee"] * 3 + ["Cher", "Jan van Dijk"], {}, ["Ann Lee"] * 3 + ["Cher", "Jan van Dijk"]),
        (["0", "0", "12", "12"], {}, [None, None, "12", "12"]),
        (["0", "1", "0", "1"], {}, ["0", "1", "0", "1"]),
        (["user 99", "guest"], {"anonymous": ("User 99",)}, [None, None]),
        (["guest"], {"anonymous": ("",)}, ["guest"]),
    ],
)
def test_words_for_nobody(importer, cells, options, backers):
    importer.load("pledges.csv", table("project,user", *(f"p,{cell}" for cell in cells)), **options)
    assert importer.rows("pledges", "backer_id") == backers


@pytest.mark.parametrize(
    ("rows", "stored", "rejected"),
    [
        (["gift,50", "gift,50", "gift,-50.00"], [("1", "50", "refunded"), ("2", "50", "active")], []),
        (["refund,($50)", "gift,$50"], [("2", "50", "refunded")], []),
        (["charge,50", "Refund,50"], [("1", "50", "refunded")], []),
        (["gift,50", "gift,-20.5", "gift,5"], [("1", "29.5", "active"), ("3", "5", "active")], []),
        (["gift,50", "debit,50"], [("1", "50", "refunded")], []),
        (["gift,50", "-,50", "refund,50"], [("1", "50", "refunded"), ("2", "50", "active")], []),
        (["CREDIT,50", "DEBIT,50"], [("1", "50", "refunded")], []),
        (["gift,50", "payout,50", "Host fee,-5"], [("1", "50", "active")], [3, 4]),
        (["gift,5", "gift,-50"], [("1", "5", "active")], [3]),
    ],
)
def test_a_refund_row_is_taken_off_its_pledge(importer, rows, stored, rejected):
    text = table("project,user,type,amount", *(f"p,u,{row}" for row in rows))
    assert list(causes(importer.load("transactions.csv", text))) == rejected
    assert importer.rows("pledges", "id", "amount", "state") == stored
    assert counts(importer.load("transactions.csv", text))[:2] == (0, 0)


def test_a_sign_that_several_currencies_share_is_the_projects_if_it_can_be(importer):
    importer.load("projects.csv", "id,currency\nc,CAD\ne,EUR\n")
    importer.load("pledges.csv", "id,project,user,amount\n1,c,u,$5\n2,e,u,$5\n")
    assert importer.rows("pledges", "currency") == [None, "USD"]


def test_the_totals(importer):
    projects = "id,state,currency,deadline\na,live,EUR,\nb,live,USD,2020-01-01\nc,failed,,2021-01-01\n"
    gifts = (
        "project,user,amount,status\na,u1,5,paid\na,u1,5,paid\nb,,7.5,paid\na,u2,9,refunded\na,u3,?,paid\n"
    )
    files = importer.save("projects.csv", projects), importer.save("pledges.csv", gifts)
    totals = importer.run(*files, dry_run=True).totals
    assert totals.states == {"projects": {"live": 2, "failed": 1}, "pledges": {"active": 3, "refunded": 1}}
    assert (totals.open, totals.endless, totals.anonymous, totals.largest_backer) == (1, 1, 1, ("u1", 2))
    assert totals.money == {"EUR": 10, "USD": 7.5}
    assert [to_iso(time)[:4] for time in totals.spans["deadlines"]] == ["2020", "2021"]
