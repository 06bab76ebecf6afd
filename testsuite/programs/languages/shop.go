package main

import (
	"fmt"
	"runtime"
	"strings"
)

type Order struct {
	Name  string
	Count int
}

//go:noinline
func deep(n int) int {
	var pad [200]int
	pad[n%200] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + pad[n%200]
}

//go:noinline
func price(order *Order, label string, unit int) int { return order.Count*unit + len(label) }

// The ID as the runtime itself prints it.
func goroutine() string {
	text := make([]byte, 64)
	return strings.Fields(string(text[:runtime.Stack(text, false)]))[1]
}

func main() {
	done := make(chan string)
	go func() {
		price(&Order{"tea", 3}, "green", 10)
		deep(99)
		done <- goroutine()
	}()
	fmt.Println("goroutine", <-done)
}
