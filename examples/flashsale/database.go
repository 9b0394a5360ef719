package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/distlock/distlock/examples/internal/shop"
	"github.com/distlock/distlock/fence"
)

const postgresConnections = 8

// database is where one run keeps its stock: a SQLite file, or else a schema of
// its own in PostgreSQL, so that it touches none of the user's tables.
type database struct {
	File             string
	Postgres, Schema string
}

func (d *database) kind() string {
	if d.Postgres != "" {
		return "PostgreSQL"
	}
	return "SQLite"
}

// create makes the file's directory or the schema.
func (d *database) create(ctx context.Context) (remove func(), err error) {
	if d.Postgres == "" {
		dir, err := os.MkdirTemp("", "flashsale")
		d.File = filepath.Join(dir, "shop.db")
		return func() { _ = os.RemoveAll(dir) }, err
	}
	d.Schema = "flashsale_" + strings.ToLower(rand.Text())
	db, err := d.connect()
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, "CREATE SCHEMA "+d.Schema); err != nil {
		return nil, errors.Join(fmt.Errorf("-db: %w", err), db.Close())
	}
	return func() {
		defer db.Close()
		if _, err := db.ExecContext(context.WithoutCancel(ctx), "DROP SCHEMA "+d.Schema+" CASCADE"); err != nil {
			fmt.Fprintf(os.Stderr, "flashsale: the schema %s is left: %v\n", d.Schema, err)
		}
	}, nil
}

func (d *database) open(ctx context.Context) (*shop.Shop, error) {
	if d.Postgres == "" {
		return shop.Open(ctx, d.File, payment)
	}
	db, err := d.connect()
	if err != nil {
		return nil, err
	}
	return shop.New(ctx, db, fence.Postgres, payment)
}

func (d *database) connect() (*sql.DB, error) {
	url := strings.TrimSpace(d.Postgres)
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("-db takes a postgres:// URL")
	}
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text can quote a part of the password
		return nil, errors.New("-db is not a valid PostgreSQL URL: check its parameters, and escape / ? # % in the password")
	}
	config.RuntimeParams["search_path"] = d.Schema
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(postgresConnections)
	db.SetMaxIdleConns(postgresConnections)
	return db, nil
}
