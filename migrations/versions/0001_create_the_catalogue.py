"""Create the catalogue."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sites", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("expires_at", sa.DateTime(), nullable=True),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
        sa.UniqueConstraint("name", name="uq_api_keys_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
        sa.UniqueConstraint("name", name="uq_events_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_events_due_at", "events", ["due_at"])
    op.create_table(
        "holds",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("case", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_holds"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sites",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sites"),
        sa.UniqueConstraint("name", name="uq_sites_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "stale_blobs",
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("reserved_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("blob", name="pk_stale_blobs"),
    )
    op.create_table(
        "tombstones",
        sa.Column("crop_id", ID, autoincrement=False, nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("crop_id", name="pk_tombstones"),
    )
    op.create_index("ix_tombstones_at", "tombstones", ["at"])
    op.create_index("ix_tombstones_change", "tombstones", ["change"])
    op.create_table(
        "updates",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("scheduled_for", sa.DateTime(), nullable=True),
        sa.Column("heartbeat_at", sa.DateTime(), nullable=True),
        sa.Column("cancelling", sa.Boolean(), nullable=False),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.Column("progress", sa.Float(), nullable=False),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("log", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("release_id", ID, nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_updates"),
        sa.UniqueConstraint("scheduled_for", name="uq_updates_scheduled_for"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_updates_state", "updates", ["state"])
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("use", sa.Text(), nullable=False),
        sa.Column("set_aside", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id"], ["sites.id"], name="fk_batches_site_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_batches"),
        sa.UniqueConstraint("name", name="uq_batches_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "cameras",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sends_as", sa.Text(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id"], ["sites.id"], name="fk_cameras_site_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_cameras"),
        sa.UniqueConstraint("site_id", "name", name="uq_cameras_site_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "identities",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("held_out", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id"], ["sites.id"], name="fk_identities_site_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_identities"),
        sa.UniqueConstraint("site_id", "name", name="uq_identities_site_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "releases",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("update_id", ID, nullable=False),
        sa.Column("teacher_id", ID, nullable=True),
        sa.Column("tainted", sa.Boolean(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("recipe", sa.Text(), nullable=False),
        sa.Column("backbone", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=True),
        sa.Column("training_seconds", sa.Float(), nullable=False),
        sa.Column("precision", sa.Text(), nullable=False),
        sa.Column("old_share", sa.Float(), nullable=False),
        sa.Column("inputs_digest", sa.Text(), nullable=False),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.Column("gates", sa.JSON(), nullable=False),
        sa.Column("site_scores", sa.JSON(), nullable=False),
        sa.Column("camera_scores", sa.JSON(), nullable=False),
        sa.Column("shifts", sa.JSON(), nullable=False),
        sa.Column("calibration", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("embedded_through", ID, nullable=False),
        sa.Column("indexed_change", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["parent_id"], ["releases.id"], name="fk_releases_parent_id"),
        sa.ForeignKeyConstraint(["teacher_id"], ["releases.id"], name="fk_releases_teacher_id"),
        sa.ForeignKeyConstraint(["update_id"], ["updates.id"], name="fk_releases_update_id"),
        sa.PrimaryKeyConstraint("id", name="pk_releases"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sessions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("key_id", ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["key_id"], ["api_keys.id"], name="fk_sessions_key_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_sessions"),
        sa.UniqueConstraint("digest", name="uq_sessions_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "anchors",
        sa.Column("release_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("vectors", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["release_id"], ["releases.id"], name="fk_anchors_release_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("release_id", "number", name="pk_anchors"),
    )
    op.create_table(
        "head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("release_id", ID, nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("erased_through", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["release_id"], ["releases.id"], name="fk_head_release_id"),
        sa.PrimaryKeyConstraint("id", name="pk_head"),
    )
    op.create_table(
        "release_batches",
        sa.Column("release_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("labels_through", ID, nullable=False),
        sa.Column("pairs_through", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name="fk_release_batches_batch_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["release_id"],
            ["releases.id"],
            name="fk_release_batches_release_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("release_id", "batch_id", name="pk_release_batches"),
    )
    op.create_table(
        "renames",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("identity_id", ID, nullable=False),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("after", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["identity_id"], ["identities.id"], name="fk_renames_identity_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_renames"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_renames_identity_id", "renames", ["identity_id"])
    op.create_table(
        "tracks",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("camera_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name="fk_tracks_batch_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name="fk_tracks_camera_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tracks"),
        sa.UniqueConstraint(
            "batch_id", "camera_id", "name", name="uq_tracks_batch_id_camera_id_name"
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "crops",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("camera_id", ID, nullable=False),
        sa.Column("track_id", ID, nullable=True),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("captured_at", sa.DateTime(), nullable=True),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("damaged", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name="fk_crops_batch_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name="fk_crops_camera_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["track_id"], ["tracks.id"], name="fk_crops_track_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_crops"),
        sa.UniqueConstraint("fingerprint", name="uq_crops_fingerprint"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_crops_batch_id", "crops", ["batch_id"])
    op.create_index("ix_crops_blob", "crops", ["blob"])
    op.create_index("ix_crops_camera_id_created_at", "crops", ["camera_id", "created_at"])
    op.create_index("ix_crops_digest", "crops", ["digest"])
    op.create_index("ix_crops_track_id", "crops", ["track_id"])
    op.create_table(
        "embeddings",
        sa.Column("release_id", ID, nullable=False),
        sa.Column("crop_id", ID, nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_embeddings_crop_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["release_id"], ["releases.id"], name="fk_embeddings_release_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("release_id", "crop_id", name="pk_embeddings"),
    )
    op.create_index("ix_embeddings_crop_id", "embeddings", ["crop_id"])
    op.create_index("ix_embeddings_release_id_change", "embeddings", ["release_id", "change"])
    op.create_table(
        "filenames",
        sa.Column("crop_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name="fk_filenames_batch_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_filenames_crop_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("crop_id", "batch_id", "file", name="pk_filenames"),
    )
    op.create_index("ix_filenames_base", "filenames", ["base"])
    op.create_index("ix_filenames_batch_id", "filenames", ["batch_id"])
    op.create_table(
        "hold_crops",
        sa.Column("hold_id", ID, nullable=False),
        sa.Column("crop_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_hold_crops_crop_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["hold_id"], ["holds.id"], name="fk_hold_crops_hold_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("hold_id", "crop_id", name="pk_hold_crops"),
    )
    op.create_index("ix_hold_crops_crop_id", "hold_crops", ["crop_id"])
    op.create_table(
        "labels",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("crop_id", ID, nullable=False),
        sa.Column("track_id", ID, nullable=True),
        sa.Column("identity_id", ID, nullable=True),
        sa.Column("previous_id", ID, nullable=True),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("pair_id", ID, nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_labels_crop_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["identity_id"], ["identities.id"], name="fk_labels_identity_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["previous_id"], ["identities.id"], name="fk_labels_previous_id", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["track_id"], ["tracks.id"], name="fk_labels_track_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_labels"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_labels_crop_id", "labels", ["crop_id"])
    op.create_index("ix_labels_identity_id", "labels", ["identity_id"])
    op.create_index("ix_labels_pair_id", "labels", ["pair_id"])
    op.create_index("ix_labels_previous_id", "labels", ["previous_id"])
    op.create_index("ix_labels_track_id", "labels", ["track_id"])
    op.create_table(
        "pairs",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("first_id", ID, nullable=False),
        sa.Column("second_id", ID, nullable=False),
        sa.Column("low", sa.BigInteger(), nullable=False),
        sa.Column("high", sa.BigInteger(), nullable=False),
        sa.Column("stands", sa.Boolean(), nullable=False),
        sa.Column("same", sa.Boolean(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["first_id"], ["crops.id"], name="fk_pairs_first_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["second_id"], ["crops.id"], name="fk_pairs_second_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_pairs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_pairs_first_id", "pairs", ["first_id"])
    op.create_index("ix_pairs_low_high", "pairs", ["low", "high"])
    op.create_index("ix_pairs_second_id", "pairs", ["second_id"])
    op.create_table(
        "questions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("release_id", ID, nullable=False),
        sa.Column("first_id", ID, nullable=False),
        sa.Column("second_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("held_at", sa.DateTime(), nullable=True),
        sa.Column("pair_id", ID, nullable=True),
        sa.ForeignKeyConstraint(
            ["first_id"], ["crops.id"], name="fk_questions_first_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["release_id"], ["releases.id"], name="fk_questions_release_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["second_id"], ["crops.id"], name="fk_questions_second_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_questions"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_questions_first_id", "questions", ["first_id"])
    op.create_index("ix_questions_holder_pair_id", "questions", ["holder", "pair_id"])
    op.create_index("ix_questions_pair_id_release_id", "questions", ["pair_id", "release_id"])
    op.create_index("ix_questions_second_id", "questions", ["second_id"])
    op.create_table(
        "release_crops",
        sa.Column("release_id", ID, nullable=False),
        sa.Column("crop_id", ID, nullable=False),
        sa.Column("anchor", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_release_crops_crop_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["release_id"], ["releases.id"], name="fk_release_crops_release_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("release_id", "crop_id", name="pk_release_crops"),
    )
    op.create_index("ix_release_crops_crop_id", "release_crops", ["crop_id"])
    op.create_table(
        "scratch_crops",
        sa.Column("crop_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_scratch_crops_crop_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("crop_id", name="pk_scratch_crops"),
    )
    op.create_table(
        "suggestions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("release_id", ID, nullable=False),
        sa.Column("first_id", ID, nullable=False),
        sa.Column("second_id", ID, nullable=False),
        sa.Column("strength", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(
            ["first_id"], ["crops.id"], name="fk_suggestions_first_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["release_id"], ["releases.id"], name="fk_suggestions_release_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["second_id"], ["crops.id"], name="fk_suggestions_second_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_suggestions"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_suggestions_first_id", "suggestions", ["first_id"])
    op.create_index("ix_suggestions_release_id_strength", "suggestions", ["release_id", "strength"])
    op.create_index("ix_suggestions_second_id", "suggestions", ["second_id"])
    op.execute(f"INSERT INTO head (id, change, name) VALUES (1, 0, '{secrets.token_hex(6)}')")
