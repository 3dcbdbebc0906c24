"""Which calls write, for tools of many domains."""

import pytest

from attestd.checks.writes import guess

PROSE = "The customer would like to speak to someone about this."


@pytest.mark.parametrize(
    "names",
    [
        "get_order getRefundStatus GetUser listOrders orders_list orders.get book_search refund_lookup order_details",
        "mcp__shop__find_user mcp__delete-server__list_files github_list_issues mcp_shop_get_order Read Grep WebFetch",
        "calculate think check_inventory get_terms_and_conditions git_status git_log run_tests TodoWrite track_order",
        "AskUserQuestion BashOutput open_file browser_snapshot check_for_update filter_orders exchange_rate",
    ],
)
def test_names_that_read(names):
    assert [name for name in names.split() if guess(name, {"id": "A1"}).writes] == []


@pytest.mark.parametrize(
    "names",
    [
        "refund cancelOrder mcp__get__delete_user get_or_create_user search_and_replace find_and_fix check_in checkout",
        "mark_as_read add_to_list update_list shuffle_list list_delete list_item_for_sale transfer_balance set_status",
        "update_plan set_current_time raise_balance sync_history search_index_delete search.delete_doc",
        "frobnicate Edit send_email log_event transfer_to_savings run_migration 退款 exchange_delivered_order_items",
        "join_wait_list flush_query_cache rebuild_search_index issue_policy rate adopt_cat done",
    ],
)
def test_names_that_write_or_are_unknown(names):
    assert [name for name in names.split() if not guess(name, {"id": "A1"}).writes] == []


@pytest.mark.parametrize(
    ("tool", "args", "writes"),
    [
        ("transfer_to_human_agents", {"summary": "Wants a refund"}, False),
        ("escalate", {"what_happened": PROSE, "idempotency_key": "k1"}, False),
        ("add_note", {"text": "Angry"}, False),
        ("transfer_to_billing_agent", {}, False),
        ("add_note", {"order_id": "A1", "text": PROSE}, True),
        ("cancel_subscription", {"reason": PROSE}, True),
        ("logout", {}, True),
        ("frobnicate", None, True),
        ("python", {"input": "import os; os.remove(the file that we do not need)"}, True),
        ("order_status", {"id": "A1", "status": "paid"}, True),
        ("account_balance", {"accountId": "A1"}, False),
        ("transfer_balance", {"accountId": "A1"}, True),
        ("handoff", {"reason": "用户要求退款100元"}, False),
        ("pay", {"method": "GET"}, True),
        ("set_permission", {"action": "read"}, True),
        ("manage_order", {"action": "get", "id": "A1"}, False),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, False),
        ("str_replace_editor", {"command": "create", "path": "a.py"}, True),
        ("fetch", {"url": "/orders", "method": "post"}, True),
        ("http_request", {"url": "/orders", "method": "GET"}, False),
        ("query", {"sql": "select * from t where note = 'delete from x'"}, False),
        ("query", {"sql": "with gone as (delete from t returning *) select 1"}, True),
        ("execute_sql", {"query": "select * into copy from t"}, True),
        ("query", {"sql": "-- tidy up\nDELETE FROM t"}, True),
        ("query", {"sql": "vacuum"}, True),
        ("query_db", {"query": "UPDATE t AS a SET x = 1"}, True),
        ("query_db", {"query": "TRUNCATE t"}, True),
        ("execute_sql", {"query": "/* no update */ SELECT 1"}, False),
        ("fetch", {"url": "/orders/1", "options": {"method": "DELETE"}}, True),
        ("wikipedia", {"query": "Lyon"}, False),
        ("mongo", {"query": "db.users.drop()"}, True),
        ("transfer_to_human_agents", {}, False),
        ("finish", {"message": "Fixed", "task_completed": True}, False),
        ("Bash", {"command": "CI=1 uv run pytest -q; git -C src status; ls | xargs wc -l; curl -s https://a/b"}, False),
        ("search", {"query": "update my address"}, False),
        ("shell", {"command": ["bash", "-lc", "cd src && grep -rn 'a|b' . 2>/dev/null | head"]}, False),
        ("Bash", {"command": "git diff && python -m pytest -q", "description": PROSE}, False),
        *(
            ("Bash", {"command": command}, True)
            for command in (
                *("ls; rm a", "cat a > b", "ls\nrm a", "echo $(rm a)", "find . -delete", "git push", "ls & rm a"),
                *("ls | xargs rm", "git branch -D a", "make test-deploy", "ruff check --fix", "npx vitest -u"),
                *("env rm a", "curl https://a/b -d x", "date -s 1"),
                *("sort -o a b", "echo 'open", "please remove all of the old files"),
            )
        ),
    ],
)
def test_arguments_decide_what_the_name_leaves_open(tool, args, writes):
    assert guess(tool, args).writes is writes


@pytest.mark.parametrize(
    ("tool", "args", "writes"),
    [
        *((tool, {"id": "A1"}, True) for tool in ("track_event", "analytics.track", "trackPageView", "track_habit")),
        *(
            (tool, {"id": "A1"}, True)
            for tool in ("count_vote", "ping_user", "list_add_member", "view_count_increment")
        ),
        *((tool, {"id": "A1"}, False) for tool in ("track_parcel", "track_search", "get_track", "count_votes")),
        *((tool, {"id": "A1"}, False) for tool in ("ping_host", "list_merge_requests", "list_events")),
        ("track_purchase", {"order_id": "A1"}, True),
        ("track_info", {"track_id": "A1"}, False),
        ("list_item", {"sku": "A1", "price": 5}, True),
        ("list_items", {"price": 5}, False),
        ("validate_coupon", {"code": "A1", "idempotency_key": "k"}, True),
        ("get_payment", {"idempotency_key": "k"}, False),
    ],
)
def test_a_name_that_sounds_like_a_read_may_write(tool, args, writes):
    assert guess(tool, args).writes is writes
