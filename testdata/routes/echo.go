package main

import "github.com/labstack/echo/v4"

func init() { frameworks = append(frameworks, serveEcho) }

func echoList(echo.Context) error   { answer(); return nil }
func echoCreate(echo.Context) error { answer(); return nil }

func echoCheck(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error { return next(c) }
}

type echoUsers struct{ count int }

func (u *echoUsers) get(echo.Context) error { u.count++; answer(); return nil }

//go:noinline
func (u *echoUsers) routes(g *echo.Group) {
	g.GET("", echoList)
	g.GET("/:id", u.get, echoCheck)
}

func serveEcho() {
	e := echo.New()
	e.GET("/", echoList)
	e.Any("/any", echoList)
	e.Add("PATCH", "/add", echoCheck(echoCreate))
	e.PUT("/standard", echo.WrapHandler(status{}))
	e.Group("").DELETE("/bare", echoCreate)
	v1 := e.Group("/v1", echoCheck)
	v1.POST("/login", echoCreate)
	v1.Any("/any", echoCreate)
	new(echoUsers).routes(v1.Group("/users"))
	e.Group(secret()).GET("/hidden", echoList)
	for _, r := range e.Routes() {
		if r.Method != echo.RouteNotFound {
			reportListed("echo", e, r.Method, r.Path)
		}
	}
}
