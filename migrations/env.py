"""Alembic's entry point. `app.store.sql.schema.upgrade` hands it an open transaction."""

from alembic import context

context.configure(transactional_ddl=True, **context.config.attributes)
context.run_migrations()
