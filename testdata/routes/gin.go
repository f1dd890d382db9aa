package main

import (
	"net/http"

	"github.com/gin-gonic/gin"
)

func init() { frameworks = append(frameworks, serveGin) }

func ginList(*gin.Context)    { answer() }
func ginCreate(*gin.Context)  { answer() }
func ginCheck(c *gin.Context) { c.Next() }

type ginUsers struct{ count int }

func (u *ginUsers) get(*gin.Context) { u.count++; answer() }

//go:noinline
func (u *ginUsers) routes(g *gin.RouterGroup) {
	g.GET("", ginList)
	g.GET("/:id", ginCheck, ginCheck, u.get)
}

//go:noinline
func ginThroughInterface(r gin.IRouter) { r.Group("/deep").PUT("/er/", ginCreate) }

//go:noinline
func ginTimed(next gin.HandlerFunc) gin.HandlerFunc {
	return func(c *gin.Context) { next(c) }
}

func serveGin() {
	gin.SetMode(gin.ReleaseMode)
	e := gin.New()
	e.Use(ginCheck)
	e.GET("/", ginList)
	e.Any("/any", ginList)
	e.Handle(http.MethodPatch, "/handle", ginTimed(ginCreate))
	e.Match([]string{"GET", "POST"}, "/match", gin.WrapF(index))
	v1 := e.Group("/v1", ginCheck)
	v1.POST("login", ginCheck, ginCreate)
	new(ginUsers).routes(v1.Group("/users"))
	ginThroughInterface(v1)
	ginThroughInterface(e)
	e.Group("/chained").Use(ginCheck).GET("/a", ginList).DELETE("/b", func(*gin.Context) { answer() })
	e.Group(secret()).GET("/hidden", ginList)
	for _, r := range e.Routes() {
		reportListed("gin", e, r.Method, r.Path)
	}
}
