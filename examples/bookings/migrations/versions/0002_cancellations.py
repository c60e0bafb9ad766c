"""A cancelled booking is kept, and frees its room."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade():
    status = sa.Enum("held", "cancelled", name="booking_status")
    status.create(op.get_bind())
    op.add_column("bookings", sa.Column("status", status, nullable=False, server_default="held"))
    held = sa.text("status = 'held'")
    op.create_index("one_booking_a_day", "bookings", ["room_id", "day"], unique=True, postgresql_where=held)
