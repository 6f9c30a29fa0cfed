import json

import pytest

from app.domain.errors import InvalidError
from tests.importer.test_sources import table
from tests.importing import causes


@pytest.mark.parametrize(
    ("name", "columns", "kind"),
    [
        ("projects.csv", "project_id,user_id,created_at,status", "projects"),
        ("Pledges by project 2027.csv", "campaign,donor", "pledges"),
        ("campaignExport.csv", "id,campaign_id,user_id,amount", "pledges"),
        ("backers.csv", "Backer UID,Project,Pledge Amount", "pledges"),
        ("backers.csv", "user_id,city", "backers"),
        ("users.csv", "id,name,location", "backers"),
        ("rewards.csv", "id,project_id,amount,created_at", "rewards"),
        ("perks.csv", "id,project_id,amount,created_at", "rewards"),
        ("campaigns.csv", "id,user_id,title,total,status,created_at", "projects"),
        ("projects_france.csv", "id,title", "projects"),
        ("donations_campaign_12.csv", "id,campaign,user", "pledges"),
        ("campaign_backers.csv", "campaign_id,user_id", "pledges"),
        ("acme.csv", "campaign,donor,comment", "pledges"),
        ("events.csv", "user_id,item_id,event,timestamp", "interactions"),
        ("groups.csv", "group_id,user_id", "memberships"),
        ("groups.csv", "id,members", "groups"),
        ("export.csv", "user_id,campaign_id", "pledges"),
        ("export.csv", "group_id,project_id", "pledges"),
        ("export.csv", "team,member", "memberships"),
        ("export.csv", "project_id,user_id,name,goal", "projects"),
        ("export.csv", "id,project_id,limit", "rewards"),
    ],
)
def test_the_name_or_the_columns_tell_the_kind(importer, name, columns, kind):
    assert importer.load(name, columns + "\n").files[0].kind == kind


@pytest.mark.parametrize(
    ("name", "header", "options", "message"),
    [
        ("export.csv", "id,colour", {}, "give --kind"),
        ("export.csv", "id,project_id,who,amount,country,created_at", {}, "--map backer_id=COLUMN"),
        ("donations.csv", "id,name,amount", {}, "--map project_id=COLUMN"),
        (
            "pledges.csv",
            "project_id,who",
            {},
            "no backer_id or group_id column.*'project_id', 'who'.*--map backer_id= if all are anonymous",
        ),
        ("projects.csv", "id,goal,goal", {}, "could each be goal"),
        ("projects.csv", "id,Goal (USD),Goal (EUR)\n1,5,4", {}, "--map goal=COLUMN"),
        ("projects.csv", "id,goal", {"columns": {"deadline": "Fin"}}, "--map deadline=Fin: no file"),
        ("projects.csv", "id,goal", {"kind": "campaign"}, "--kind is one of"),
        ("projects.csv", "id,goal", {"timezone": "Paris"}, "--timezone"),
        ("projects.csv", "id,goal", {"encoding": "ansi-ish"}, "--encoding"),
        ("projects.csv", "id,goal", {"states": {"over": "done"}}, "--state"),
    ],
)
def test_a_doubt_is_named_with_the_option_that_settles_it(importer, name, header, options, message):
    with pytest.raises(InvalidError, match=message):
        importer.load(name, header + "\n", **options)


def test_map_in_either_order_and_the_summary_of_it(importer):
    text = "Rapport\nRéf;Nom du projet;state;Goal (USD);Goal (EUR)\nv1;Vélo;Texas;5;4\n"
    columns = {"id": "réf", "Nom du projet": "title", "state": "", "goal": "Goal (EUR)"}
    [file] = importer.load("x.csv", text, columns=columns).files
    assert file.plan.columns == {"id": "Réf", "title": "Nom du projet", "state": "", "goal": "Goal (EUR)"}
    assert file.ignored == ["state", "Goal (USD)"]
    assert importer.rows("projects", "id", "title", "goal", "state") == [("v1", "Vélo", "4", "live")]


def test_the_layout_of_web_robots(importer):
    header = (
        "blurb,category,country,created_at,creator,currency,deadline,goal,id,launched_at,location,name,state"
    )
    category, creator = (
        json.dumps({"id": 3, "name": "Zines", "slug": "print/zines"}),
        json.dumps({"id": 90, "name": "N"}),
    )
    place = json.dumps({"id": 4, "name": "Porto", "displayable_name": "Porto, Portugal", "state": "Porto"})
    rows = [
        [
            'One, two.\n\nA "third"',
            category,
            "PT",
            1,
            creator,
            "EUR",
            1_800_000_000,
            50,
            key,
            1_790_000_000,
            at,
            "Zine",
            "live",
        ]
        for key, at in ((11, place), (12, ""))
    ]
    path = importer.save("Kickstarter001.csv", table([header.split(","), *rows]))
    importer.run(path)
    assert importer.rows("projects", "id", "title", "category", "creator_id", "location", "deadline") == [
        ("11", "Zine", "Zines", "90", "Porto, Portugal", 1_800_000_000_000_000),
        ("12", "Zine", "Zines", "90", None, 1_800_000_000_000_000),
    ]
    importer.run(path, columns={"category": "category.slug"})
    assert importer.rows("projects", "category") == ["print/zines"] * 2


def test_the_layout_of_kaggle(importer):
    summary = importer.load(
        "ks-2018.csv",
        "ID ,name ,category ,main_category ,currency ,deadline ,goal ,launched ,pledged ,state ,backers ,"
        "country ,usd pledged\n"
        "1,Kite,Crafts,Art,GBP,2015-10-09,1000.00,2015-08-11 12:12:28,20.50,failed,2,GB,31.00\n"
        "2,Kite, the sequel,Crafts,Art,GBP,2015-10-09,1000.00,2015-08-11 12:12:28,0.00,failed,0,GB\n"
        '3,Song,Music,Music,USD,2015-10-09,1000.00,2015-08-11 12:12:28,0.00,undefined,0,"N,0""",\n',
    )
    assert importer.rows("projects", "id", "category", "location", "pledged") == [
        ("1", "Crafts", "GB", "20.5")
    ]
    assert causes(summary)[3].startswith("its columns look shifted")
    assert "'undefined'" in causes(summary)[4]


def test_objects_inside_json_records(importer):
    record = {"id": 1, "project_id": "v", "project": {"id": "v"}, "user": {"id": 5, "name": "N"}}
    importer.load("pledges.jsonl", json.dumps(record))
    assert importer.rows("pledges", "project_id", "backer_id") == [("v", "5")]
