module github.com/distlock/distlock/chaos

go 1.26.0

require github.com/distlock/distlock v0.0.0

replace github.com/distlock/distlock => ../
