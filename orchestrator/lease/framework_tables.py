"""Recognises the tables that a framework keeps for itself.

A name is not enough, as a repo may have a `sessions` or a `checkpoints` table of its own. A table must also have the
columns that the framework gives it. In a key-value store, the key must have the framework's form.
"""

import re
from collections.abc import Collection
from typing import Literal

from orchestrator.records.data import Change

Use = Literal["bookkeeping", "memory"]
"""The framework writes its `bookkeeping` unasked. Its `memory` is for the repo's code to write, as a tool may."""

_TABLES: list[tuple[str, str, Use]] = [
    # LangGraph and LangChain
    ("checkpoints", "thread_id checkpoint_ns checkpoint", "bookkeeping"),
    ("checkpoints", "thread_id thread_ts checkpoint", "bookkeeping"),
    ("checkpoint_blobs", "thread_id checkpoint_ns channel", "bookkeeping"),
    ("checkpoint_writes|writes", "thread_id checkpoint_id task_id channel", "bookkeeping"),
    ("(checkpoint|store|vector)_migrations", "v", "bookkeeping"),
    ("cache", "ns key expiry encoding val", "bookkeeping"),
    ("message_store", "id session_id message", "bookkeeping"),
    ("store", "prefix key value created_at updated_at", "memory"),
    ("store_vectors", "prefix key field_name embedding", "memory"),
    # The Agents SDK
    ("agent_sessions", "session_id created_at updated_at", "bookkeeping"),
    ("agent_messages", "session_id message_data", "bookkeeping"),
    ("message_structure", "session_id message_id branch_id sequence_number", "bookkeeping"),
    ("turn_usage", "session_id branch_id user_turn_number", "bookkeeping"),
    ("branch_reservations", "session_id branch_id", "bookkeeping"),
    ("session_clear_generations", "session_id generation", "bookkeeping"),
    # ADK
    ("sessions", "app_name user_id id state create_time update_time", "bookkeeping"),
    ("events", "app_name user_id session_id invocation_id", "bookkeeping"),
    ("app_states", "app_name state update_time", "bookkeeping"),
    ("user_states", "app_name user_id state update_time", "bookkeeping"),
    ("adk_(internal|memory)_metadata", "key value", "bookkeeping"),
    ("memory_events", "app_name user_id session_id event_id content_json", "memory"),
    # Django
    ("django_session", "session_key session_data expire_date", "bookkeeping"),
    ("django_migrations", "app name applied", "bookkeeping"),
    ("django_content_type", "app_label model", "bookkeeping"),
    # Migration tools
    (r"alembic_version\w*", "version_num", "bookkeeping"),
    ("aerich", "version app content", "bookkeeping"),
    ("_yoyo_migration|_yoyo_log", "migration_hash migration_id", "bookkeeping"),
    ("_yoyo_version", "version installed_at_utc", "bookkeeping"),
    ("yoyo_lock", "locked ctime pid", "bookkeeping"),
    ("flyway_schema_history", "installed_rank checksum", "bookkeeping"),
    ("databasechangelog", "id author filename md5sum", "bookkeeping"),
    ("databasechangeloglock", "id locked lockedby", "bookkeeping"),
    ("goose_db_version", "version_id is_applied", "bookkeeping"),
    ("_prisma_migrations", "checksum migration_name", "bookkeeping"),
    ("knex_migrations", "batch migration_time", "bookkeeping"),
    ("schema_migrations", "version", "bookkeeping"),
]
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_KEYS = re.compile(
    # LangGraph: the thread, the namespace, and then the checkpoint's id
    rf"(checkpoint|checkpoint_write|writes|write_keys_zset)[:$].+[:$].*[:$]({_UUID}|shallow)([:$].*)?"
    r"|checkpoint_(latest|blob):.+:.*|checkpoint:.+:__empty__"
    # The Agents SDK, LangChain and Django
    r"|agents:session:.+|message_store:.+|.*:django\.contrib\.sessions\.cache.+"
)
_KEYS_OF_MEMORY = re.compile(r"store(_vectors)?:[0-9A-Z]{26}")  # LangGraph names each item by a ULID


def use_of_table(name: str, columns: Collection[str]) -> Use | None:
    """Return what a framework uses this table for, or None if it is the repo's own. It may be in any schema."""
    bare_name = name.rpartition(".")[2].lower()
    for pattern, needed, use in _TABLES:
        if re.fullmatch(pattern, bare_name) and set(needed.split()) <= {column.lower() for column in columns}:
            return use
    return None


def use_of_key(change: Change) -> Use | None:
    """The same for a row of a key-value store, in which every row has `key` and `expires`."""
    key = change.row.get("key")
    if not isinstance(key, str) or "expires" not in change.row:
        return None
    if _KEYS.fullmatch(key):
        return "bookkeeping"
    return "memory" if _KEYS_OF_MEMORY.fullmatch(key) else None
