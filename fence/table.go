package fence

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// table is distlock_fence, as one transaction sees it.
type table interface {
	// raise locks each claim's row in turn, lifts it to the claim's token, and
	// returns the highest token of each. A missing row starts from the floor.
	raise(ctx context.Context, claims []claim) ([]int64, error)
}

func (d Dialect) on(tx Transaction) table {
	switch d {
	case MySQL:
		return mysqlTable{tx}
	case SQLite:
		return returningTable[*sql.Row]{tx.QueryRowContext, sqliteRaise}
	default:
		return postgresTable[*sql.Row]{tx.QueryRowContext}
	}
}

// returningTable is in a database that can do it all in one statement a row.
type returningTable[R Row] struct {
	queryRow  func(context.Context, string, ...any) R
	statement string
}

func (t returningTable[R]) raise(ctx context.Context, claims []claim) ([]int64, error) {
	highest := make([]int64, len(claims))
	for i, c := range claims {
		if err := t.queryRow(ctx, t.statement, c.row, c.token).Scan(&highest[i]); err != nil {
			return nil, err
		}
	}
	return highest, nil
}

// postgresTable raises any number of rows in one round trip.
type postgresTable[R Row] struct {
	queryRow func(context.Context, string, ...any) R
}

func (t postgresTable[R]) raise(ctx context.Context, claims []claim) ([]int64, error) {
	if len(claims) == 1 { // the usual case, for which the plainer statement is faster
		return returningTable[R]{t.queryRow, postgresRaise}.raise(ctx, claims)
	}
	rows, tokens := make([]string, len(claims)), make([]string, len(claims))
	for i, c := range claims {
		rows[i], tokens[i] = c.row, strconv.FormatInt(c.token, 10)
	}
	var list string
	if err := t.queryRow(ctx, postgresRaiseAll, strings.Join(rows, ","), strings.Join(tokens, ",")).Scan(&list); err != nil {
		return nil, err
	}
	return parseTokens(list, len(claims))
}

func parseTokens(list string, n int) (tokens []int64, _ error) {
	for text := range strings.SplitSeq(list, ",") {
		token, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, token)
	}
	if len(tokens) != n { // as if a trigger had skipped a row
		return nil, fmt.Errorf("the database raised %d of %d rows", len(tokens), n)
	}
	return tokens, nil
}

// mysqlTable does without RETURNING, and without reading the table in its INSERT.
type mysqlTable struct{ tx Transaction }

func (t mysqlTable) raise(ctx context.Context, claims []claim) ([]int64, error) {
	const newRow = 0 // what LastInsertId gives when nothing was updated
	highest := make([]int64, len(claims))
	for i, c := range claims {
		result, err := t.tx.ExecContext(ctx, mysqlRaise, c.row, c.token, c.token)
		if err != nil {
			return nil, err
		}
		if highest[i], err = result.LastInsertId(); err != nil {
			return nil, err
		}
	}
	if !slices.Contains(highest, newRow) {
		return highest, nil
	}
	// The first read fixes the transaction's snapshot, so it comes after every
	// lock. Otherwise fn could miss what an earlier holder then committed.
	var floor int64
	if err := t.tx.QueryRowContext(ctx, mysqlFloor).Scan(&floor); err != nil {
		return nil, err
	}
	for i, c := range claims {
		if highest[i] == newRow {
			highest[i] = max(floor, c.token)
		}
	}
	return highest, nil
}
